from setuptools import find_packages, setup

# `find:` in setup.cfg searches one root only, and the bundles lie beside the code.
setup(packages=[*find_packages("common"), "cupdisc.bundles"])
