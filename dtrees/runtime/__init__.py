"""Where calls run: on threads or on a cluster. It knows no trees."""
