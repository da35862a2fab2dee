"""The Forecaster and the Stager against plain methods and two outside peers, on every open cohort."""
