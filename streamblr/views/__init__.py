"""What people see: record files, the dashboard, terminal charts and figures."""
