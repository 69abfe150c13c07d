# The runtimes name this queue. The chart makes it at the first install, and keeps it.
defaultQueue:
  createDefaultQueue: true
  childName: default-queue
