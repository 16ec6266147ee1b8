"""`gatehouse review`: sources give resources, readers say what their changes mean, and output prints that."""
