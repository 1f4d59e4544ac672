"""The one data path: NetCDF files and xarray datasets in, arrays with their meaning, and back."""
