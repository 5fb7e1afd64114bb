# conda env create -f environment.yml && conda activate monosem && make book
name: monosem
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
