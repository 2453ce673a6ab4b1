"""From a raw study to 25 grades with prediction sets, by a saved bundle. For research use only."""
