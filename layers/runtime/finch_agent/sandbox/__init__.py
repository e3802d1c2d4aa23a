"""Where agent code runs. Each order has a process of its own, which ends with it.

    the function              parent/: keeps the keys, the time and the storage
      the nursery             a clean copy of the runtime, made before the function has a key or a thread
        the imported process  child/imported.py: has imported the agent, and has met no buyer
          an order's process  child/order.py: one turn, Direct call or run of a task

parent/ and child/ share only the modules beside this one.
"""
