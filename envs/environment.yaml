# One environment for the whole workflow. In the checkout:
#   conda env create -f envs/environment.yaml && conda activate tracemill && pip install .
name: tracemill
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - pip
  - h5py
  - matplotlib-base
  - netcdf4
  - numba
  - numpy
  - pandas
  - pyarrow
  - pywavelets
  - scikit-learn
  - scipy
  - xarray
