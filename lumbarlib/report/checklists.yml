# Each item has its checklist's number, and in our own words what it `asks` about.
#   given:   by output, what it offers. It counts only if the run has that output
#   yours:   what the author must always add
#   without: by output, what the author must add if the run lacks it. `describe` stands for that option
# An output is a chapter or, where a chapter can appear without it, `chapter/name` with a glob for a figure or table.
CLAIM 2024:
  - {item: 1, asks: Title, yours: Name the kind of model.}
  - {item: 2, asks: Abstract, given: {summary: the headline figures}, yours: Write the abstract around them.}
  - {item: 3, asks: Background, yours: "The clinical problem, and the role meant for the model."}
  - {item: 4, asks: Aims, yours: Your questions and hypotheses.}
  - {item: 5, asks: Design, yours: Whether the data were gathered before or after the study was planned.}
  - {item: 6, asks: Goal, yours: "Whether you build a model, test one, or compare it with readers."}
  - {item: 7, asks: Sources of data, yours: "Where, when and how the studies were collected."}
  - item: 8
    asks: Who was eligible
    given: {cohort: who was left out after the files were made}
    yours: The criteria by which patients got into the files.
  - item: 9
    asks: Preprocessing
    given: {inputs: how each input is cut and scaled}
    without: {inputs: What was done to the images before the model saw them.}
  - item: 10
    asks: Parts of the data that were selected
    given: {inputs: the region around each finding}
    without: {inputs: Which slices or regions the model saw.}
  - {item: 11, asks: De-identification, yours: "How identifying details were removed. lumbarlib does not remove them."}
  - item: 12
    asks: Missing data
    given: {cohort: findings without a grade or a prediction are counted and none is imputed}
    yours: Why they are missing.
  - item: 13
    asks: How the images were acquired
    given: {audit: the series and their sizes}
    yours: Scanners and protocol.
  - {item: 14, asks: What the reference standard is, given: {cohort: the grades of the scale}, yours: What each grade means.}
  - {item: 15, asks: Why that reference was chosen, yours: "Your reasons, and its known errors."}
  - {item: 16, asks: Who gave the reference grades, yours: "The readers' number, training and instructions."}
  - item: 17
    asks: How the test set was graded
    given: {readers: whether the reference is the readers' median}
    yours: The procedure and the tools.
  - item: 18
    asks: Variation between and within readers
    given: {readers: kappa and AC2 for every pair}
    yours: How disagreements were settled. For variation within a reader, give each reading its own column.
    without: {readers: Pass --readers to measure agreement.}
  - item: 19
    asks: How the data were partitioned
    given: {cohort: the size of each scored split, audit: how patients were assigned}
    without: {audit: How patients were assigned to the splits.}
  - item: 20
    asks: The level at which partitions are apart
    given: {audit: no patient is in two splits of a run}
    without: {audit: Say whether you split by patient. The command warns of patients whom it finds in two splits.}
  - {item: 21, asks: Intended sample size, given: {cohort: the size reached}, yours: How the size was decided.}
  - item: 22
    asks: The model
    given: {training: the network, searching: the configuration selected}
    without: {training: "Its inputs, outputs and architecture."}
  - item: 23
    asks: Software
    given: {provenance: the versions installed}
    without: {training: The software that trained the model.}
  - item: 24
    asks: Initial weights
    given: {training: where training starts from}
    without: {training: Whether the weights were random or pretrained and on what.}
  - item: 25
    asks: Training
    given: {training: the procedure, searching: the settings tried}
    without: {training: "Augmentation, loss, optimiser and when training stopped."}
  - item: 26
    asks: How the final model was selected
    given: {searching: selection on validation patients, summary/ranking: how the leading model was chosen}
    without: {searching: How each model's epoch and settings were chosen.}
  - {item: 27, asks: Ensembling, given: {comparison/ensemble: the mean of a model's runs}, yours: Whether the reported model is an ensemble.}
  - item: 28
    asks: Measures of performance
    given: {ordinal: their definitions}
    yours: Which one you chose in advance as the primary.
  - item: 29
    asks: Uncertainty and significance
    given: {ranking: the bootstrap of patients, ranking/differences: paired differences between models}
  - item: 30
    asks: Robustness
    given: {robustness: results under disturbed inputs, subgroups: results by group}
    without: {robustness: Any test with disturbed inputs.}
  - item: 31
    asks: Explanations
    given: {case_study/table_7: one patient's findings, "case_study/figure_2[23]": their images}
    yours: Which method you used, if any, and how you checked it.
  - {item: 32, asks: Testing on internal data, given: {summary: results on the scored patients}, yours: Whether they come from the source of the training data.}
  - item: 33
    asks: Testing on external data
    given: {subgroups: results by a column such as the site}
    yours: Which patients are from elsewhere, or why none are.
  - {item: 34, asks: Trial registration, yours: "The registry and number, if it applies."}
  - {item: 35, asks: Flow of patients, given: {cohort: the flow diagram}, yours: Those who never reached the files.}
  - item: 36
    asks: Who the patients were
    given: {cohort: the table of the cohort}
    without: {describe: "Age, sex and clinical details. Pass --describe to tabulate them."}
  - item: 37
    asks: Performance and its uncertainty
    given: {summary: figures with intervals, anatomy: "by condition, level and patient", subgroups: by group, readers: against readers}
  - item: 38
    asks: Diagnostic performance
    given: {cuts: "sensitivity, specificity and predictive values", cuts/roc: ROC curves, reliability: calibration}
    without: {cuts/roc: "An ROC analysis, which needs probabilities and findings on both sides of a cut."}
  - item: 39
    asks: Failures
    given: {ordinal: the confusion matrix and large errors, case_study: a patient's errors}
    yours: What the wrong cases have in common.
  - {item: 40, asks: Limitations, yours: "Bias, uncertainty, and where the results may not hold."}
  - {item: 41, asks: Implications, yours: What the results mean for practice.}
  - {item: 42, asks: Protocol, given: {provenance: the parameters in force}, yours: Where the full protocol can be read.}
  - item: 43
    asks: Availability of code, model and data
    given: {provenance: versions and fingerprints}
    yours: What you share, and where. CITATION.cff says how to cite lumbarlib.
  - {item: 44, asks: Funding, yours: "Who paid, and what part they had."}
TRIPOD+AI:
  - {item: 1, asks: Title, yours: "Name the population, the outcome, and whether you develop or evaluate a model."}
  - {item: 2, asks: Abstract, given: {summary: the headline figures}, yours: Write the abstract around them.}
  - {item: 3, asks: Background, yours: "The setting, the intended users, and known inequalities."}
  - {item: 4, asks: Objectives, yours: Your aims.}
  - {item: 5, asks: Data, yours: Their sources and dates.}
  - {item: 6, asks: Participants, yours: "The centres, who was eligible, and any treatment."}
  - item: 7
    asks: Preparation of the data
    given: {audit: every irregularity found, inputs: how inputs are made}
    without: {inputs: How the images were checked and prepared.}
  - item: 8
    asks: Outcome
    given: {cohort: the grades and how common they are, readers: how well the readers agree}
    yours: What the grades mean, who gave them, and what they were blinded to.
  - item: 9
    asks: Predictors
    given: {inputs: the images that the model sees}
    without: {inputs: What the model takes as input.}
  - {item: 10, asks: Sample size, given: {cohort: the size reached}, yours: Why it is enough.}
  - item: 11
    asks: Missing data
    given: {cohort: findings without a grade or a prediction are counted and none is imputed}
    yours: Why they are missing.
  - item: 12a
    asks: What each part of the data was used for
    given: {cohort: the scored splits, audit: all splits}
    without: {audit: Which patients trained and tuned the model.}
  - item: 12b
    asks: Handling of predictors
    given: {inputs: resampling and scaling}
    without: {inputs: How the inputs were transformed.}
  - item: 12c
    asks: Building the model
    given: {training: the network and its training, searching: tuning}
    without: {training: "The kind of model, its tuning and its internal validation."}
  - item: 12d
    asks: Handling of differences between centres
    given: {subgroups: results with intervals for each group}
    yours: Which groups you chose in advance.
    without: {subgroups: Pass --by with the centre's column.}
  - item: 12e
    asks: Measures and plots
    given: {ordinal: agreement, cuts/areas: discrimination, reliability: calibration, ranking/differences: comparison of models}
    yours: Why you chose them, and any measure of clinical benefit.
  - {item: 12f, asks: Updating the model, given: {reliability: temperature scaling}, yours: Whether you updated it.}
  - item: 12g
    asks: How the predictions were computed
    given: {retrain: the table of predictions}
    without: {retrain: The code or service that made the files.}
  - item: 13
    asks: Imbalance of the grades
    given: {cohort: each grade's share, training: the weights of the loss}
    without: {training: "Any weighting or resampling, and any recalibration after it."}
  - item: 14
    asks: Fairness
    given: {subgroups/groups_*_differences: differences between groups}
    yours: What you did to make the model fair.
    without: {subgroups/groups_*_differences: Pass --by to compare groups.}
  - item: 15
    asks: What the model puts out
    given: {reliability: probabilities, conformal: prediction sets}
    yours: How a grade is chosen, and any threshold.
  - {item: 16, asks: Training data against evaluation data, yours: "How they differ in setting, criteria, grades and images."}
  - {item: 17, asks: Ethics, yours: The approval and the consent.}
  - {item: 18a, asks: Funding, yours: "Who paid, and what part they had."}
  - {item: 18b, asks: Conflicts of interest, yours: Those of every author.}
  - {item: 18c, asks: Protocol, yours: "Where it is, or that there is none."}
  - {item: 18d, asks: Registration, yours: "The registry and number, or that there is none."}
  - {item: 18e, asks: Sharing of data, yours: "What is available, and on what terms."}
  - {item: 18f, asks: Sharing of code, given: {provenance: versions and parameters}, yours: Where your own code is.}
  - {item: 19, asks: Involvement of patients and the public, yours: "What part they had, if any."}
  - {item: 20a, asks: Flow of patients, given: {cohort: the flow diagram}, yours: Those who never reached the files.}
  - item: 20b
    asks: Who the patients were
    given: {cohort: the table of the cohort, subgroups: counts by group}
    without: {describe: "Age, sex and clinical details. Pass --describe to tabulate them."}
  - item: 20c
    asks: The patients beside those of the training data
    given: {audit: the grades in each split}
    yours: A comparison of their characteristics.
  - {item: 21, asks: Numbers in each analysis, given: {cohort: "patients, findings and grades", audit: all splits}, without: {audit: Those for training and tuning.}}
  - {item: 22, asks: The full model, given: {searching: the configuration selected}, yours: How others can get the weights.}
  - item: 23a
    asks: Performance
    given: {summary: figures with intervals, reliability: calibration, subgroups: by group}
    without: {reliability: "Calibration, which needs probabilities.", subgroups: Pass --by for the main subgroups.}
  - item: 23b
    asks: Differences in performance between centres
    given: {subgroups/groups_*_differences: differences between groups with intervals}
    yours: Which of the groups are centres.
    without: {subgroups/groups_*_differences: Pass --by with the centre's column.}
  - {item: 24, asks: Results of updating, given: {reliability: before and after temperature scaling}, yours: Those of any other update.}
  - {item: 25, asks: Interpretation, yours: "What the results mean, fairness included."}
  - {item: 26, asks: Limitations, yours: "Bias, uncertainty, and where the results may not hold."}
  - {item: 27, asks: Use in care, yours: "What to do with poor images, what users must know, and what research comes next."}
