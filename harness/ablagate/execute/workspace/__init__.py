"""Give each trial a checkout of its own: a `manifest` of the project, laid out in a `checkout`."""
