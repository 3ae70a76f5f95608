"""From a data set to an answer: plan a sweep, choose among its methods, and fit the one to ship."""
