"""What a route does, whichever engine serves it. This also runs in a controller's pods, on the standard library."""
