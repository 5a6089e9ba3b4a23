"""One class per kind of response: its coding, lapses, distribution and default checks."""

from .category import Category
from .choice import Choice
from .estimate import Estimate
from .item import Item
from .response import Response

__all__ = ["Category", "Choice", "Estimate", "Item", "Response"]
