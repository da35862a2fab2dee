name: galenb
channels:
  - conda-forge
dependencies:
  - python=3.13
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[test]
