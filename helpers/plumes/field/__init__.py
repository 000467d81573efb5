"""`find_sources`: model selection, intervals, checks and forecasts for field data.

Start at `find`, which calls the steps in this order.

1. `candidates` lists the models that agree with what the user knows, and adds their `variants`.
2. `selection` searches the models and source counts, and ranks the fits by `criterion`. Each trial
   takes its starting points from `proposals` and is fitted by `fit`, under the likelihood of
   `noise` and `well_effects`. `settings` holds the budgets.
3. `intervals` computes the 95% intervals on the chi-square `surface` around the selected fit, and
   widens them by `gaussian_process`. `resolution` estimates what the site could not have shown.
4. `checks` decides `determined`; `discrepancy` and `cloud_shape` decide `model_fits`.
5. `verdict` words the outcome, and `result` presents it, with predictions from `forecast` and
   units and dates from `report`.
"""
