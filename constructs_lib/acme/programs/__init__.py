"""The programs that run in pods for certificates. They use only the standard library, and only each other."""
