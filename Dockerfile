ARG BASE_IMAGE=debian:trixie-slim

# hadolint cannot see that the argument's default has a tag.
# hadolint ignore=DL3006
FROM ${BASE_IMAGE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends "python3=3.13.*" \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
ENV MPLCONFIGDIR=/opt/venv/matplotlib


FROM python AS dependencies
RUN apt-get update \
    && apt-get install -y --no-install-recommends "python3-pip=25.*" "python3-setuptools=78.*" \
    && rm -rf /var/lib/apt/lists/*
COPY requirements.lock /src/
WORKDIR /opt/venv/lib/python3.13/site-packages
# Behind a proxy that signs its own certificates: --secret id=ca,src=BUNDLE
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv --without-pip /opt/venv \
    && pip --python /opt/venv/bin/python install --no-cache-dir --no-compile --no-deps \
        --only-binary :all: --requirement /src/requirements.lock \
    && find . -type d -name tests -prune -exec rm -rf {} + \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash .
# matplotlib passes over a font cache that it cannot write to, and then fails if /tmp is read-only too.
RUN sed -i 's/os.access(str(configdir), os.W_OK)/os.access(str(configdir), os.R_OK)/' matplotlib/__init__.py \
    && grep -q 'configdir), os.R_OK' matplotlib/__init__.py \
    && python3 -m compileall -q -f --invalidation-mode unchecked-hash matplotlib/__init__.py \
    && /opt/venv/bin/python -c "import matplotlib.font_manager" \
    && chmod -R a+rX "$MPLCONFIGDIR"


FROM dependencies AS package
WORKDIR /src
COPY setup.cfg pyproject.toml README.md LICENSE run.py ./
COPY pedecure pedecure
RUN pip wheel --no-cache-dir --no-deps --no-build-isolation --no-index . \
    && pip --python /opt/venv/bin/python install --no-cache-dir --no-compile --no-deps --no-index \
        --no-warn-script-location --root /staged ./pedecure-*.whl \
    && python3 -m compileall -q --invalidation-mode unchecked-hash -s /staged -p / /staged \
    && sed -i '1s/$/ -I/' /staged/opt/venv/bin/pedecure \
    && cp run.py /staged/opt/ \
    && chmod -R a+rX /staged


FROM python
COPY --from=dependencies /opt/venv /opt/venv
COPY --from=package /staged/opt /opt
ENV PATH=/opt/venv/bin:$PATH LANG=C.UTF-8
ARG REVISION=unknown
LABEL org.opencontainers.image.title="pedecure" \
    org.opencontainers.image.description="A BIDS App that finds brain patterns which track an outcome and not nuisance variables" \
    org.opencontainers.image.version="0.2.0" \
    org.opencontainers.image.revision="${REVISION}" \
    org.opencontainers.image.licenses="BSD-3-Clause"
# -I: Singularity passes in the user's home and PYTHONPATH, whose packages must not shadow the image's.
ENTRYPOINT ["/opt/venv/bin/python", "-I", "/opt/run.py"]
