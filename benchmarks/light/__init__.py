"""Starting, serving and many classes, each beside the release that it is set against."""
