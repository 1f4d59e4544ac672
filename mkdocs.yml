site_name: eddycast
strict: true
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py*"
extra_css: [style.css]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - pymdownx.snippets: { check_paths: true }
  - toc: { permalink: true }
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/griffe_keywords.py]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How to:
      - Use your own files: own-data.md
      - Forecast weather and climate: forecasting.md
      - Correct a coarse solver: coarse-solver.md
      - Leave a job running: long-runs.md
      - Use several devices: clusters.md
      - Use your own network: own-network.md
      - Export to ONNX: export.md
      - Read a report: reports.md
      - Compare methods: studies.md
      - Learn points or images: unconditional.md
  - Reference:
      - Commands and options: usage.md
      - Python API: api.md
      - Data: data.md
      - Formats that are read: formats.md
      - Meshes: meshes.md
      - Files that are written, and limits: files.md
      - Flows and solvers: flows.md
      - Methods: method.md
      - Rollouts and their spread: rollouts.md
      - How a record is learned: records.md
      - Scores: scores.md
      - Long-time statistics: long-time.md
      - The verdict: verdict.md
  - Measured figures: benchmarks.md
  - Project:
      - Contributing: contributing.md
      - Architecture: architecture.md
      - Changelog: changelog.md
