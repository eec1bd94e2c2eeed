cmake_minimum_required(VERSION 3.21)
project(weir_example LANGUAGES C)

find_package(weir 0.1 REQUIRED)

add_executable(fit fit.c)
target_link_libraries(fit PRIVATE weir::weir)
