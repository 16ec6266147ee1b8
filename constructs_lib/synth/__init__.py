"""The layer that talks to CDKTF: stacks, components, releases, and the step that resolves an app at synth."""
