"""The one search loop. It is not called `search` because that name belongs to the function that runs it."""
