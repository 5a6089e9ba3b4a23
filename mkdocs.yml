site_name: observerzoo
site_dir: build/site
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            force_inspection: true
            heading_level: 3
            inherited_members: [checks, plot_checks, check]
            show_root_toc_entry: false
            show_source: false
nav:
  - index.md
  - lecture.md
  - How to:
      - data.md
      - fitting.md
      - groups.md
      - studies.md
      - own-model.md
      - two-choices.md
      - command-line.md
  - Models:
      - models/estimation.md
      - models/cue-combination.md
      - models/discrimination.md
      - models/classification.md
      - models/discounting.md
      - models/visual-search.md
      - models/networks.md
      - models/causal-inference.md
      - models/sameness.md
      - models/change-detection.md
  - Reference:
      - numerics.md
      - validation.md
      - benchmarks.md
      - api.md
      - architecture.md
