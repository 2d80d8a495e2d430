# Fetch from Maven Central, Gradle's plugin portal, and the repositories of your own init scripts.
# Use it with default: include: [default, gradle]
version: 1
include: [caches]
network:
  allow: ["{gradle}"] # as the init scripts in ~/.gradle say
