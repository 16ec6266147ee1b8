"""The program of the hook that waits for a gateway. It runs in a pod, so it uses only the standard library."""
