"""The gateway as the controlling station of an IEC 60870-5-104 RTU."""
