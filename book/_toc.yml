format: jb-book
root: index
parts:
  - caption: Chapters
    chapters:
      - glob: notebooks/*
  - caption: Reference
    chapters:
      - file: coverage
      - file: departures
