# The image of every offramp service. It runs ONNX policies, and has no PyTorch.
ARG PYTHON_IMAGE=python:3.12-slim
FROM ${PYTHON_IMAGE}

# Compiled code is kept by CPU model, and the image may run on another than built it.
# A log has no terminal to give its width, and at the default of 80 the results' tables wrap.
ENV PATH=/opt/venv/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    COLUMNS=120 \
    NUMBA_CACHE_DIR=/var/cache/offramp \
    NUMBA_CPU_NAME=generic

# The dependencies get a layer of their own, which an edit to the source leaves alone. There is no compiler here.
# The official image leaves out the standard library's bytecode, which only root could write later.
WORKDIR /src
COPY pyproject.toml .
RUN python3 -m venv /opt/venv \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
        > requirements.txt \
    && pip install --only-binary :all: -r requirements.txt \
    && python -m compileall -q -x '/(site-packages|tests?)/' "$(python -c "import sysconfig; print(sysconfig.get_path('stdlib'))")"

COPY . .
RUN pip install --no-deps .

# Compile all that the services use now. Any user may add what other commands compile.
RUN python -m offramp_testbed.launch.precompile \
    && chmod -R a+rwX "$NUMBA_CACHE_DIR"

USER 1000:1000
WORKDIR /files
ENTRYPOINT ["offramp"]
