site_name: gpukit
site_description: Continuous GPU benchmarking on asv, and the CUDA kernels that it times
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn

nav:
  - Scoreboard: index.md
  - Speed:
      - Expressions: speed/expressions.md
      - Primitives: speed/primitives.md
      - Hash table: speed/table.md
      - TFHE: speed/tfhe.md
      - Calls: speed/calls.md
  - Results:
      - Changes: results/changes.md
      - Cases: results/cases.md
      - Commits: results/commits.md
      - Compare: results/compare.md
      - asv's graphs: asv/index.html
  - Start:
      - Quick start: quickstart.md
      - Install: install.md
  - Benchmarking:
      - Your own project: project.md
      - One call, and pytest: measuring.md
      - Importing: importing.md
      - How timing works: timing.md
      - PyTorch, Triton and more: examples.md
      - Comparing and exporting: comparing.md
      - Culprits and accepted slowdowns: regressions.md
      - Pull requests: workflows.md
      - History and scoreboard: history.md
      - The site: site.md
      - Snapshots on Slurm: snapshots.md
  - Kernels:
      - Expressions:
          - Tutorial: tutorial.md
          - Batches: expressions.md
          - Engines: engines.md
          - Fitting: fitting.md
          - Files: files.md
          - Rankings: ranking.md
      - Primitives: primitives.md
      - Hash table: table.md
      - Embeddings for PyTorch: embeddings.md
      - TFHE:
          - Keys and lookups: tfhe.md
          - Encrypted integers: integers.md
          - Choosing parameters: parameters.md
      - Arrays, streams and graphs: arrays.md
      - Your own kernels: runtime.md
  - Reference:
      - Command line: reference/cli.md
      - Python:
          - Runtime: reference/runtime.md
          - Expressions: reference/expr.md
          - Primitives: reference/primitives.md
          - Hash table: reference/table.md
          - TFHE: reference/tfhe.md
          - Benchmarking: reference/bench.md
      - Architecture: architecture.md

theme:
  name: material
  font: false
  icon: {logo: material/speedometer}
  features: [content.code.copy, navigation.tabs, navigation.sections]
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
  - search:
      # Splits a dotted name only before a class and after gpukit, so that HashTable.find is one word.
      separator: '[\s\-,:=\[\]()"`/]+|gpukit\.|\.(?![a-z_\d])'
  - gpukit
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_object_full_path: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

hooks: [tools/cli_reference.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets: {base_path: !relative $config_dir, check_paths: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}
