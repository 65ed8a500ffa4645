# From the checkout's root: docker build -f k8s/gpu.Dockerfile -t monolift-gpu .
FROM nvcr.io/nvidia/tritonserver:26.10-py3
# The Python backend finds its packages through the first python3 on PATH.
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && rm -r /var/lib/apt/lists && python3 -m venv /opt/monolift
ENV PATH=/opt/monolift/bin:$PATH
# An engine loads only in the TensorRT version that built it, which the image states.
RUN pip install --no-cache-dir "tensorrt-cu13==${TRT_VERSION%%+*}"
RUN --mount=target=/source \
    cp -r /source /tmp/source && pip install --no-cache-dir '/tmp/source[gpu]' && rm -r /tmp/source
USER 1000:1000
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
EXPOSE 8001 8002 8003
ENTRYPOINT ["monolift"]
CMD ["serve"]
