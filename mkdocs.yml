site_name: normnet
site_description: glmnet for neural networks
site_dir: build/site
use_directory_urls: false  # so that the site opens from a folder, with no server
strict: true
exclude_docs: "*.py"
hooks: [docs/hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/graph-outline
  palette:
    primary: blue grey
    accent: deep orange
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.sections
    - navigation.tabs
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - Overview: tutorials.md
      - A first model: tutorial.md
      - A motor tariff: tutorial-motor.md
      - A clinical prediction model: tutorial-clinical.md
      - Coming from glmnet: glmnet.md
  - Guide:
      - Fitting:
          - estimators.md
          - modes.md
          - columns.md
          - actuarial.md
          - survival.md
          - command-line.md
      - Understanding:
          - effects.md
          - validation.md
          - report.md
          - explanations.md
          - discovery.md
          - guarantees.md
      - Putting to use:
          - exports.md
          - torch.md
  - Reference:
      - api/index.md
      - api/regressor.md
      - api/classifier.md
      - api/survival.md
      - api/functions.md
      - api/results.md
      - api/report.md
      - api/export.md
      - api/certify.md
      - api/norms.md
      - api/bounds.md
      - api/torch.md
      - model-file.md
  - Background:
      - benchmarks.md
      - papers.md
      - architecture.md
      - changelog.md
