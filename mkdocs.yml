site_name: gpukit
site_description: Continuous GPU benchmarking on asv, and the CUDA kernels that it times
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn

nav:
  - Scoreboard: index.md
  - Graphs: asv/index.html
  - Install: install.md
  - Expressions:
      - Tutorial: tutorial.md
      - Batches: expressions.md
      - Engines: engines.md
      - Fitting: fitting.md
      - Files: files.md
  - Primitives: primitives.md
  - Hash table: table.md
  - TFHE:
      - Keys and lookups: tfhe.md
      - Choosing parameters: parameters.md
  - Your own kernels: runtime.md
  - Timing: timing.md
  - Comparing and exporting: comparing.md
  - History and site: history.md
  - Your own project: project.md
  - Snapshots on Slurm: snapshots.md

theme:
  name: material
  font: false
  features: [content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      toggle: {icon: material/weather-night, name: Dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      toggle: {icon: material/weather-sunny, name: Light}

plugins:
  - search
  - gpukit

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
