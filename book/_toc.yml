format: jb-book
root: index
parts:
  - caption: Clinical text
    chapters:
      - glob: notebooks/[!8]*
  - caption: Images
    chapters:
      - glob: notebooks/8*
  - caption: Reference
    chapters:
      - file: coverage
      - file: departures
      - file: methods
      - file: provenance
