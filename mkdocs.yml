site_name: wavefeed
strict: true
use_directory_urls: false # So that site/index.html works without a server.
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/hooks.py]
exclude_docs: "*.py*"
not_in_nav: /examples/*
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_root_heading: true, show_source: false, show_bases: false, merge_init_into_class: true, filters: ["!^_"]}
nav:
  - index.md
  - tutorial.md
  - Guides:
      - guides/recognition.md
      - guides/synthesis.md
      - guides/tagging.md
      - guides/speakers.md
      - guides/separation.md
      - guides/transcription.md
      - guides/symbolic.md
      - guides/many-machines.md
  - Cookbook: [cookbook/index.md, cookbook/speech.md, cookbook/scenes.md, cookbook/frames.md, cookbook/music.md, cookbook/corpora.md]
  - Data: [corpora.md, scan.md, packs.md, tars.md, events.md, frames.md]
  - Tasks: [fields.md, scenes.md, conversations.md, speech.md, excerpts.md, separation.md, notes.md, features.md, augmentation.md]
  - Training: [loader.md, trainers.md, gpu.md, scale.md, recipes.md, preview.md, limits.md]
  - About: [comparison.md, migrating.md, CHANGELOG.md, benchmarks.md, formats.md, architecture.md]
  - api.md
