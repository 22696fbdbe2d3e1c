"""Register maps, one TOML file a device. A site file names one without its ending."""
