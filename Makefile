ENV := $(CURDIR)/.env
READY := .env/.ready
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
RUN := tools/in-env "$(ENV)"
DEBIAN := build/debian
WINDOWS := build/windows
ARM := build/arm

.PHONY: demo test test-debian test-windows test-arm check zip bench bench-panel papers desktop reference compare-outputs

demo: $(READY)
	$(RUN) python -m tools.demo

test: $(READY)
	$(RUN) python -m pytest -n 2 --dist worksteal $(ARGS)

# Debian 12's QGIS 3.22, with the packages in tools/debian-packages.txt installed.
test-debian:
	test -x $(DEBIAN)/bin/python || /usr/bin/python3 -m venv --system-site-packages $(DEBIAN)
	$(DEBIAN)/bin/python -m pip install --quiet --no-deps tensorly "pyogrio==0.9.*" "shapely==2.1.*" "setuptools==80.*" "packaging==25.*"
	$(DEBIAN)/bin/python -m pytest -n 2 $(ARGS)

# The core on Windows Python. It needs Debian's wine and wine64.
test-windows: $(WINDOWS)/.ready
	tools/other-python windows -m pytest -n 2 tests/core $(ARGS)

# The core on Arm. It needs Debian's qemu-user-static, libc6-arm64-cross and libstdc++6-arm64-cross.
# Emulation is slow, so by default: the tests that run every kernel, and the main job (9 minutes).
# ARM_TESTS=tests/core runs all.
ARM_TESTS := @tests/every-kernel.txt
test-arm: $(ARM)/.ready
	tools/other-python arm -m pytest $(ARM_TESTS) $(ARGS)

check: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) python -m tools.typecheck
	rm -rf build/zip
	$(RUN) python -m tools.make_zip build/zip
	$(RUN) python -m zipfile --extract build/zip/*.zip build/zip
	$(RUN) bandit --quiet --recursive build/zip/bandfold

zip: $(READY)
	$(RUN) python -m tools.make_zip dist

bench: $(READY)
	$(RUN) python -m pip install --quiet diplib spectral
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN) python -m benchmarks.speed $(ARGS)

bench-panel: $(READY)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(RUN) python -m benchmarks.panel $(ARGS)

papers: $(READY)
	$(RUN) python -m benchmarks.papers $(ARGS)

# It needs Xvfb and xdotool.
desktop: $(READY)
	$(RUN) python -m tools.desktop docs/images

reference: $(READY)
	$(RUN) python -m tools.reference docs/reference.md

BASE := HEAD
compare-outputs: $(READY)
	$(RUN) python -m tools.compare_outputs $(BASE)

$(READY): environment.yml
	$(if $(CONDA),,$(error Install micromamba, mamba or conda first: one of them creates the QGIS environment))
	rm -rf "$(ENV)"
	"$(CONDA)" env create --yes --quiet --prefix "$(ENV)" --file environment.yml
	touch $@

# Another platform's Python: its name on conda-forge, its site-packages, and pip's options for it.
define other_python
	rm -rf $(@D)
	CONDA_OVERRIDE_GLIBC=2.36 "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/$(@D)/python" \
		--platform $(1) --override-channels -c conda-forge python=3.12
	$(RUN) python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >$(@D)/libraries.txt
	rm -rf $(@D)/python/$(2)
	$(RUN) python -m pip install --quiet --no-compile --python-version 3.12 --only-binary=:all: \
		--target $(@D)/python/$(2) -r $(@D)/libraries.txt $(3) \
		distributed hypothesis pip pytest pytest-xdist scikit-image setuptools
	touch $@
endef

# NumPy 2.5's OpenBLAS crashes on Zen 4 and 5 if OPENBLAS_CORETYPE is Haswell (OpenBLAS issue 6021).
$(WINDOWS)/.ready: pyproject.toml | $(READY)
	$(call other_python,win-64,Lib/site-packages,--platform win_amd64 colorama tzdata "numpy<2.5")

$(ARM)/.ready: pyproject.toml | $(READY)
	$(call other_python,linux-aarch64,lib/python3.12/site-packages,$(foreach tag,_2_28 _2_27 2014,--platform manylinux$(tag)_aarch64))
