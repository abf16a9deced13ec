# One image for every service, the agent and the client commands. From the root of the repository:
#   docker build --file deploy/Dockerfile --tag headend .

FROM bluenviron/mediamtx:1.17.1 AS mediamtx

FROM python:3.11-slim-trixie AS build
WORKDIR /source
COPY README.md constraints.txt hatch_build.py pyproject.toml ./
COPY libs libs
COPY services services
RUN python -m venv /opt/headend \
    && /opt/headend/bin/pip install --no-cache-dir --constraint constraints.txt '.[azure,postgres,s3]'

FROM python:3.11-slim-trixie
# A new volume takes the owner of the folder that it is mounted on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ffmpeg \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 headend \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home headend \
    && install --directory --owner headend --group headend /data /data/store /archive
COPY --from=mediamtx /mediamtx /usr/local/bin/mediamtx
COPY --from=build /opt/headend /opt/headend
ENV PATH=/opt/headend/bin:$PATH HEADEND_DATA=/data
USER 10001:10001
WORKDIR /data
EXPOSE 7400 7480
ENTRYPOINT ["headend"]
CMD ["--help"]
