"""What is saved, as typed states; the file that holds them; and migrations from older versions."""
