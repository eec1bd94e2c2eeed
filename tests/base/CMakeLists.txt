foreach(part cgroup lease output random resources sketch text)
  weir_add_test(base_${part} SOURCES test_${part}.c)
endforeach()
