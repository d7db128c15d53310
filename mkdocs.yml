site_name: streamblr
site_dir: build/site
use_directory_urls: false  # so that it also reads from a folder, with no server
exclude_docs: tools/
hooks: [docs/tools/front_pages.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences, toc]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: index.md
  - Guides:
      - Report on an export: report.md
      - Learn from raw rows: tables.md
      - Use it with river: river.md
      - Come from statsmodels: statistics.md
      - Choose a model: models.md
      - Predict labels and counts: targets.md
      - Keep a model for each device: monitor.md
      - Forecast: forecasting.md
      - Raise alarms: alarms.md
      - Run on a live feed: feeds.md
      - Calibrate a sensor: calibration.md
      - Run a service: service.md
      - Deploy it: deployment.md
      - Scale out: scaling.md
  - Reference:
      - Python API: api.md
      - Command line: cli.md
      - Service file: config.md
      - Topics and metrics: outputs.md
      - Input: formats.md
      - Signals: signals.md
      - Restarts: restarts.md
      - State format: state-format.md
      - Upgrading: changelog.md
  - Background:
      - Maths: maths.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
