pods: 10000  # about eight run on each GPU node
