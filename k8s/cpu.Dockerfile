# From the checkout's root: docker build -f k8s/cpu.Dockerfile -t monolift-cpu .
FROM python:3.11-slim-bookworm
RUN --mount=target=/source \
    cp -r /source /tmp/source && pip install --no-cache-dir '/tmp/source[serve,batch]' && rm -r /tmp/source
USER 1000:1000
# The root may be read-only, and Numba needs somewhere to keep what it compiles.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
EXPOSE 8001 8002 8003
ENTRYPOINT ["monolift"]
CMD ["serve"]
