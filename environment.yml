# All that weir needs to build and to run its tests, for a machine where you are not root:
#
#   conda env create -f environment.yml && conda activate weir
name: weir
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.21
  - ninja
  - pkg-config
  - fast_float
  - hdf5>=1.10.7=nompi*
  - jansson>=2.13
  - libiconv
  - onednn=*=omp*
  - xxhash>=0.8
  - libutf8proc
  - libzip
  - zlib
  - zstd
  # For images
  - giflib
  - libexif
  - libjpeg-turbo
  - libpng
  - libtiff
  - libwebp-base
  # For archives, HEIC and AVIF, h5py's LZF, and Parquet and Feather; each is optional
  - libarchive
  - libheif
  - liblzf
  - libparquet>=21
  # For the tests
  - cmocka
  - python=3.12 # Old enough for all of tests/requirements.txt to come as wheels.
  - strace
  - time
