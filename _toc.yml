format: jb-book
root: notebooks/summary
parts:
  - caption: Data and training
    numbered: 1
    chapters:
      - file: notebooks/audit
      - file: notebooks/inputs
      - file: notebooks/training
      - file: notebooks/searching
      - file: notebooks/retrain
  - caption: Beyond accuracy
    numbered: 1
    chapters:
      - file: notebooks/cohort
      - file: notebooks/ordinal
      - file: notebooks/cuts
      - file: notebooks/anatomy
      - file: notebooks/ranking
      - file: notebooks/reliability
      - file: notebooks/subgroups
      - file: notebooks/readers
      - file: notebooks/case_study
  - caption: Prediction sets
    numbered: 1
    chapters:
      - file: notebooks/conformal
      - file: notebooks/four_grades
      - file: notebooks/guarantees
  - caption: A better model
    numbered: 1
    chapters:
      - file: notebooks/comparison
      - file: notebooks/robustness
      - file: notebooks/localisation
      - file: notebooks/real_data
  - caption: Sources
    chapters:
      - file: notebooks/contents
      - file: notebooks/checklist
      - file: book/methods
      - file: notebooks/provenance
      - file: book/references
  - caption: Manual
    chapters:
      - file: book/running
      - file: book/notebooks
      - file: book/own_cohort
      - file: book/evaluating
      - file: book/statistics
      - file: book/manuscript
      - file: book/prediction_sets
      - file: book/level_finder
      - file: book/grading
      - file: book/viewer
      - file: book/parameters
      - file: book/formats
      - file: book/api
      - file: book/extending
      - file: book/limits
      - file: book/benchmarks
