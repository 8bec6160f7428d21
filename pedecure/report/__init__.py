"""Results in words and pictures: the printed summary, the methods paragraph and the HTML report."""
