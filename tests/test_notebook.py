"""The tutorial, in a fresh Jupyter kernel."""

from pathlib import Path

import nbclient
import nbformat

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.ipynb"


def test_figures_tables_and_progress_show(tmp_path):
    notebook, updates = nbformat.read(TUTORIAL, 4), []

    class Client(nbclient.NotebookClient):
        def process_message(self, message, cell, index):
            if message["msg_type"] == "update_display_data":
                updates.append(message["content"]["data"]["text/plain"])
            return super().process_message(message, cell, index)

    Client(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    shown = {
        cell.source.splitlines()[-1]: cell.outputs[-1].get("data", {})
        for cell in cells
        if cell.outputs
    }
    assert sum("image/png" in output for output in shown.values()) == 4
    assert "<th>r_hat</th>" in shown["fits"]["text/html"]
    assert "Subj_idx" in shown["fits"]["text/html"]
    assert "<th>own prior</th>" in shown["comparison"]["text/html"]
    assert any(text.startswith("Subject ben (2 of 2): ") for text in updates)
    assert not [o.text for cell in cells[1:] for o in cell.outputs if o.output_type == "stream"]
