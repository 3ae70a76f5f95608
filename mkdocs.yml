site_name: uqhole
use_directory_urls: false  # so that the site opens from a disk too
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            docstring_section_style: list
            docstring_options: {warnings: false}
markdown_extensions: [pymdownx.superfences, {toc: {toc_depth: 3}}]
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
nav:
  - index.md
  - Start:
      - I have a model: mend.md
      - I have a file: tutorial.md
      - I am studying the hole: sweeps.md
  - Decisions:
      - Hand rows to a person: defer.md
      - Choose rows to label: select.md
      - Find where a model is weak: slices.md
      - Notice drift, and recalibrate: monitor.md
      - Optimise a function: bo.md
  - Kinds of data:
      - Text: text.md
      - Masks and tokens: masks.md
      - Several targets: targets.md
      - Images and pretrained networks: pretrained.md
      - Large data: large-data.md
  - How to:
      - Check a data set: check.md
      - Choose a method without the hole: remedies.md
      - Serve a model: serving.md
      - Score other predictions: audit.md
      - Work inside scikit-learn: scikit-learn.md
      - Test a forest: estimators.md
      - Use your own Trainer: lightning.md
      - Work from Python: python.md
      - Add a method: plugins.md
      - Test a calibration error: calibration.md
  - Concepts: [verdict.md, methods.md, metrics.md, architecture.md]
  - Reference: [data.md, configuration.md, api.md]
  - Findings: [leaderboard.md, cures.md, causes.md, results.md, bo-results.md, performance.md]
