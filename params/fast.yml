# Paper 1's families and search spaces, with the budgeted search and the improved recipe. For a GPU.
training: {epochs: 30}
search: {strategy: budgeted, spaces: paper, budget_epochs: 400}
