# Every table and figure of the two papers: the name of its output here, and what it shows.
Paper 1:
  table_1: Exact classification
  table_2: Ordinal severity
  table_3: Spread across conditions
  table_4: Performance by level, 2D models
  table_5: Performance by level, cross-level models
  table_6: Whole patients
  table_7: One patient
  table_8: The cost of the search
  table_a1: The most common matrices and their crops
  table_a2: Search spaces of the 2D families
  table_a3: Search spaces of the cross-level families
  figure_1: The dimensions of the evaluation
  figure_2: The split of each condition
  figure_3: From crop to grade in a Vision Transformer
  figure_4: Jobs cut into shards over eight GPUs
  figure_5: What an ordinal error costs
  figure_6: Summarising the five conditions
  figure_7: Summarising the five levels
  figure_8: From findings to a patient's profile
  figure_9: QWK against O-MAE
  figure_10: Ordinal metrics by model and condition
  figure_11: From 2D to 2.5D-to-3D
  figure_12: Severe errors by model and condition
  figure_13: Macro-F1 by condition
  figure_14: Each model's weakest condition
  figure_15: Macro-F1 by level
  figure_16: Means over models, along the spine
  figure_17: Macro-F1 and QWK from level to level
  figure_18: Each model's worst and best level
  figure_19: Patients by their worst error
  figure_20: Patient exactness against O-MAE
  figure_21: Patients with a severe error
  figure_22: One patient's sagittal findings
  figure_23: One patient's axial findings
  figure_24: One patient's dashboard
  figure_25: Where sagittal and axial slices intersect
  figure_a1: What the cohort holds
  figure_a2: Points per slice, and shared slices
  figure_a3: Native matrix sizes
  figure_a4: Marked points and their boxes
  figure_a5: From slice to crop
  figure_a6: Crops by a study's worst grade
  figure_a7: Crops by native matrix
Paper 2:
  conformal_1: The protocol
  conformal_2: Reference grades by level
  conformal_3: Coverage and set size
  conformal_4: Coverage and set size by grade
  conformal_5: By level, and by level and grade
  conformal_6: How a set is made
  conformal_s1: Figure 3 at 70/30
  conformal_s2: Figure 4 at 70/30
  conformal_s3: Figure 5 at 70/30
