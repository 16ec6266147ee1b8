"""The file in each stack's folder that tells `gatehouse verify` what the code declares."""

FILE_NAME = "gatehouse.json"
FORMAT = 1
