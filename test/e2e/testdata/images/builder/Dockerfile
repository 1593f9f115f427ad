FROM busybox:1
ENV BUILDER_NAME=stand-in
COPY build /usr/local/bin/build
