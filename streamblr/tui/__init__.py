"""What people see in a terminal: the dashboard, its charts, and the demonstrations."""
