"""The simulated GPU: builds the libraries that let a real engine run on it."""
